"""Random notebooks on changing inputs: `replay`, a cached `batch` and the engine must agree with stock papermill."""
