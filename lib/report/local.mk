libnettrace_a_SOURCES += \
	lib/report/json.h \
	lib/report/leaders.c \
	lib/report/leaders.h \
	lib/report/notes.c \
	lib/report/notes.h \
	lib/report/page.c \
	lib/report/page.h \
	lib/report/render-json.c \
	lib/report/render-page.c \
	lib/report/render-text.c \
	lib/report/render.h \
	lib/report/report.c \
	lib/report/report.h \
	lib/report/schedule.c \
	lib/report/schedule.h \
	lib/report/series.c \
	lib/report/series.h \
	lib/report/sheet.c \
	lib/report/sheet.h \
	lib/report/spread.c \
	lib/report/spread.h \
	lib/report/subject.c \
	lib/report/subject.h \
	lib/report/telling.c \
	lib/report/telling.h \
	lib/report/view.c \
	lib/report/view.h \
	lib/report/views/activities.c \
	lib/report/views/allocations.c \
	lib/report/views/contention.c \
	lib/report/views/counters.c \
	lib/report/views/exceptions.c \
	lib/report/views/gc.c \
	lib/report/views/jit.c \
	lib/report/views/overview.c \
	lib/report/views/processes.c \
	lib/report/views/threadpool.c \
	lib/report/views/top.c \
	lib/report/wording.c \
	lib/report/wording.h

# The page's sources become one document, and that a C array. The scripts share one scope.
PAGE = $(srcdir)/lib/report/page
PAGE_JS = $(PAGE)/common.js $(PAGE)/timeline.js $(PAGE)/flame.js $(PAGE)/tables.js $(PAGE)/main.js
EXTRA_DIST += lib/report/page
BUILT_SOURCES += lib/report/page.inc
CLEANFILES += lib/report/page.inc

lib/report/page.$(OBJEXT): lib/report/page.inc

lib/report/page.inc: $(PAGE)/page.html $(PAGE)/page.css $(PAGE_JS)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cat $(PAGE_JS) >$@.js && \
	sed -e '/@STYLE@/{r $(PAGE)/page.css' -e 'd;}' -e '/@SCRIPT@/{r $@.js' -e 'd;}' \
		$(PAGE)/page.html >$@.html && \
	od -An -v -tu1 $@.html | sed 's/[0-9][0-9]*/&,/g' >$@.tmp && \
	rm $@.js $@.html && mv $@.tmp $@
