noinst_LIBRARIES += librules.a
librules_a_SOURCES = \
	rules/matcher.c \
	rules/matcher.h \
	rules/occurrence.c \
	rules/occurrence.h
