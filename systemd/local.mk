# systemd looks in these under both /usr and /usr/local, whatever $(libdir) is.
systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d

nodist_systemdunit_DATA = systemd/nettrace-ship.service
dist_sysusers_DATA = systemd/nettrace-ship.conf
EXTRA_DIST += systemd/nettrace-ship.service.in
CLEANFILES += $(nodist_systemdunit_DATA)

systemd/nettrace-ship.service: systemd/nettrace-ship.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) systemd && sed 's|@bindir[@]|$(bindir)|' $(srcdir)/$@.in >$@
