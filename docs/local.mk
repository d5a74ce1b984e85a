dist_doc_DATA = \
	docs/architecture.md \
	docs/configuration.md \
	docs/control.md \
	docs/discovery.md \
	docs/export.md \
	docs/file-format.md \
	docs/fleet.md \
	docs/forwarding.md \
	docs/fuzzing.md \
	docs/investigations.md \
	docs/limits.md \
	docs/metrics.md \
	docs/names.md \
	docs/operations.md \
	docs/overview.png \
	docs/performance.md \
	docs/reading.md \
	docs/record.md \
	docs/reports.md \
	docs/security.md \
	docs/shipping.md \
	docs/spool.md
