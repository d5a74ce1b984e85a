dist_doc_DATA = \
	docs/configuration.md \
	docs/control.md \
	docs/export.md \
	docs/file-format.md \
	docs/fleet.md \
	docs/overview.png \
	docs/limits.md \
	docs/metrics.md \
	docs/reading.md \
	docs/reports.md \
	docs/security.md \
	docs/shipping.md
dist_doc_DATA += docs/architecture.md docs/forwarding.md docs/record.md docs/spool.md
dist_doc_DATA += docs/discovery.md docs/names.md
dist_doc_DATA += docs/operations.md
dist_doc_DATA += docs/investigations.md
dist_doc_DATA += docs/performance.md
