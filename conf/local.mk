noinst_LIBRARIES += libconf.a
CONF_LIBS = libconf.a $(INIH_LIBS)
libconf_a_SOURCES = \
	conf/condition.c \
	conf/condition.h \
	conf/conf.c \
	conf/conf.h \
	conf/control.c \
	conf/cpu.c \
	conf/decide.c \
	conf/discovery.c \
	conf/forward.c \
	conf/forward.h \
	conf/labels.c \
	conf/limits.c \
	conf/load.c \
	conf/metrics.c \
	conf/output.c \
	conf/patterns.c \
	conf/patterns.h \
	conf/profile.c \
	conf/profile.h \
	conf/providers.c \
	conf/providers.h \
	conf/reload.c \
	conf/reload.h \
	conf/section.c \
	conf/section.h \
	conf/ship.c \
	conf/ship.h \
	conf/syntax.c \
	conf/syntax.h \
	conf/target.c \
	conf/target.h \
	conf/trigger.c \
	conf/trigger.h \
	conf/types.c \
	conf/words.c \
	conf/words.h

EXTRA_DIST += conf/nettraced.conf

# The operator's file is never overwritten, and is uninstalled only if it is still as shipped.
installed_conf = $(DESTDIR)$(sysconfdir)/nettraced/nettraced.conf
print_conf = sed -e 's|= /var/lib/|= $(localstatedir)/lib/|' -e 's|= /run/|= $(runstatedir)/|' \
	$(srcdir)/conf/nettraced.conf

.PHONY: install-conf uninstall-conf
install-data-local: install-conf
install-conf:
	$(MKDIR_P) -m 755 "$(DESTDIR)$(sysconfdir)/nettraced" "$(DESTDIR)$(sysconfdir)/nettraced/conf.d"
	test -e "$(installed_conf)" || \
		{ $(print_conf) >"$(installed_conf)" && chmod 644 "$(installed_conf)"; }

uninstall-local: uninstall-conf
uninstall-conf:
	if $(print_conf) | cmp -s - "$(installed_conf)"; then rm -f "$(installed_conf)"; fi
