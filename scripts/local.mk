EXTRA_DIST += \
	.ci/run \
	.clang-tidy \
	.editorconfig \
	.flake8 \
	pyproject.toml \
	scripts/build \
	scripts/build-dotnet \
	scripts/common.sh \
	scripts/demo \
	scripts/deps \
	scripts/faults \
	scripts/fuzz \
	scripts/install-deps \
	scripts/layers.awk \
	scripts/lint \
	scripts/soak \
	scripts/test \
	scripts/update-man
