"""The denoiser contract, one module a method, and the stages that methods share."""
