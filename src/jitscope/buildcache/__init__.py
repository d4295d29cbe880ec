"""The build cache: fingerprints, manifests and the store of entries. It knows no framework."""
