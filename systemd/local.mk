# systemd looks in these under both /usr and /usr/local, whatever $(libdir) is.
systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d

nodist_systemdunit_DATA = \
	systemd/nettrace-ship.service \
	systemd/nettraced.service \
	systemd/nettraced.socket
dist_sysusers_DATA = \
	systemd/nettrace-ship.conf \
	systemd/nettraced.conf
unit_templates = \
	systemd/nettrace-ship.service.in \
	systemd/nettraced.service.in \
	systemd/nettraced.socket.in
EXTRA_DIST += $(unit_templates)
CLEANFILES += $(nodist_systemdunit_DATA)

$(nodist_systemdunit_DATA): $(unit_templates) Makefile
	$(AM_V_GEN)$(MKDIR_P) systemd && \
		sed -e 's|@bindir[@]|$(bindir)|' -e 's|@runstatedir[@]|$(runstatedir)|' \
			$(srcdir)/$@.in >$@
