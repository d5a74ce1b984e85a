EXTRA_DIST += \
	.dockerignore \
	Containerfile \
	kubernetes/chart \
	kubernetes/sidecar.yaml
