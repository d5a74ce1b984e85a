unit_tests_SOURCES += \
	tests/unit/daemon/names/rig.c \
	tests/unit/daemon/names/rig.h \
	tests/unit/daemon/names/test-locations.c \
	tests/unit/daemon/names/test-naming.c
