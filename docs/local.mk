dist_doc_DATA = \
	docs/configuration.md \
	docs/fleet.md \
	docs/shipping.md
