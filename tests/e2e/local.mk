EXTRA_DIST += \
	tests/README.md \
	tests/dotnet \
	tests/e2e \
	tests/musl-shim \
	tests/native-library \
	tests/released \
	tests/vm

# Whole folders are shipped, less what running the tests leaves in them.
dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +
