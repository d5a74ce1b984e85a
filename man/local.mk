dist_man_MANS = \
	man/nettraced.conf.5
