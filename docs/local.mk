dist_doc_DATA = \
	docs/architecture.md \
	docs/budget.md \
	docs/configuration.md \
	docs/control.md \
	docs/discovery.md \
	docs/explain.md \
	docs/file-format.md \
	docs/fleet.md \
	docs/investigations.md \
	docs/kubernetes.md \
	docs/limits.md \
	docs/metrics.md \
	docs/operations.md \
	docs/otlp.md \
	docs/overview.png \
	docs/performance.md \
	docs/reading.md \
	docs/recording.md \
	docs/reports.md \
	docs/security.md \
	docs/shipping.md \
	docs/spool.md
