dist_man_MANS = \
	man/nettrace-ship.8 \
	man/nettraced.conf.5
