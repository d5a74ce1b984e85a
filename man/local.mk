dist_man_MANS = \
	man/nettrace-ship.8 \
	man/nettrace.1 \
	man/nettraced.8 \
	man/nettraced.conf.5
