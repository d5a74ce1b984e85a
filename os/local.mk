EXTRA_DIST += os/now.h
