EXTRA_DIST += \
	.ci/run \
	.clang-tidy \
	.editorconfig \
	.flake8 \
	pyproject.toml \
	scripts/build \
	scripts/build-dotnet \
	scripts/build-rpm \
	scripts/common.sh \
	scripts/demo \
	scripts/deps \
	scripts/faults \
	scripts/fuzz \
	scripts/incidents \
	scripts/install-deps \
	scripts/layers.awk \
	scripts/lint \
	scripts/page-picture \
	scripts/soak \
	scripts/test \
	scripts/test-arm64 \
	scripts/test-platforms \
	scripts/test-vm \
	scripts/update-man
