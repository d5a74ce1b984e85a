dist_doc_DATA = \
	docs/configuration.md \
	docs/export.md \
	docs/file-format.md \
	docs/fleet.md \
	docs/reading.md \
	docs/shipping.md
