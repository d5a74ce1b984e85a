EXTRA_DIST += \
	debian/changelog \
	debian/control \
	debian/copyright \
	debian/postrm \
	debian/rules \
	debian/source/format
