bashcompletiondir = $(datadir)/bash-completion/completions
EXTRA_DIST += completion/nettrace.bash

# bash-completion loads the file that has the command's name.
.PHONY: install-completion uninstall-completion
install-data-local: install-completion
install-completion:
	$(MKDIR_P) "$(DESTDIR)$(bashcompletiondir)"
	$(INSTALL_DATA) $(srcdir)/completion/nettrace.bash "$(DESTDIR)$(bashcompletiondir)/nettrace"
	ln -sf nettrace "$(DESTDIR)$(bashcompletiondir)/nettraced"

uninstall-local: uninstall-completion
uninstall-completion:
	rm -f "$(DESTDIR)$(bashcompletiondir)/nettrace" "$(DESTDIR)$(bashcompletiondir)/nettraced"
