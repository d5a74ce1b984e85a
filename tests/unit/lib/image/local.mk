unit_tests_SOURCES += \
	tests/unit/lib/image/assembly.c \
	tests/unit/lib/image/assembly.h \
	tests/unit/lib/image/precompiled.c \
	tests/unit/lib/image/precompiled.h \
	tests/unit/lib/image/test-bundle.c \
	tests/unit/lib/image/test-ecma.c \
	tests/unit/lib/image/test-pdb.c \
	tests/unit/lib/image/test-pe.c \
	tests/unit/lib/image/test-r2r.c \
	tests/unit/lib/image/test-spell.c
