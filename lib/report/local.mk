libnettrace_a_SOURCES += \
	lib/report/callees.c \
	lib/report/callees.h \
	lib/report/coverage.c \
	lib/report/coverage.h \
	lib/report/cpu-episodes.c \
	lib/report/cpu-episodes.h \
	lib/report/findings.c \
	lib/report/findings.h \
	lib/report/histogram.c \
	lib/report/histogram.h \
	lib/report/history.c \
	lib/report/history.h \
	lib/report/idle.c \
	lib/report/idle.h \
	lib/report/main-route.c \
	lib/report/main-route.h \
	lib/report/metered.c \
	lib/report/metered.h \
	lib/report/notes.c \
	lib/report/notes.h \
	lib/report/open-waits.c \
	lib/report/open-waits.h \
	lib/report/page-result.c \
	lib/report/page-slices.c \
	lib/report/page-tracks.c \
	lib/report/page-writer.c \
	lib/report/page-writer.h \
	lib/report/page.c \
	lib/report/page.h \
	lib/report/process.c \
	lib/report/process.h \
	lib/report/render-json.c \
	lib/report/render-text.c \
	lib/report/render.h \
	lib/report/report.c \
	lib/report/report.h \
	lib/report/request-findings.c \
	lib/report/request-findings.h \
	lib/report/result.c \
	lib/report/result.h \
	lib/report/routes.c \
	lib/report/routes.h \
	lib/report/series.c \
	lib/report/series.h \
	lib/report/slices.c \
	lib/report/slices.h \
	lib/report/stuck.c \
	lib/report/stuck.h \
	lib/report/top-n.c \
	lib/report/top-n.h \
	lib/report/traffic.c \
	lib/report/traffic.h \
	lib/report/view.c \
	lib/report/view.h \
	lib/report/views/activities.c \
	lib/report/views/allocations.c \
	lib/report/views/contention.c \
	lib/report/views/counters.c \
	lib/report/views/cpu.c \
	lib/report/views/exceptions.c \
	lib/report/views/gc.c \
	lib/report/views/heap.c \
	lib/report/views/jit.c \
	lib/report/views/memory.c \
	lib/report/views/overview.c \
	lib/report/views/processes.c \
	lib/report/views/requests.c \
	lib/report/views/threadpool.c \
	lib/report/views/threads.c \
	lib/report/views/top.c \
	lib/report/wording.c \
	lib/report/wording.h

# The page's sources become one document, and that a C array. The scripts share one scope.
PAGE = $(srcdir)/lib/report/page
PAGE_JS = $(PAGE)/common.js $(PAGE)/range.js $(PAGE)/incidents.js $(PAGE)/lanes.js \
	$(PAGE)/timeline.js $(PAGE)/flame.js $(PAGE)/profiles.js $(PAGE)/sums.js $(PAGE)/tables.js \
	$(PAGE)/diff.js $(PAGE)/main.js
EXTRA_DIST += $(PAGE)/page.html $(PAGE)/page.css $(PAGE_JS)
BUILT_SOURCES += lib/report/page.inc
CLEANFILES += lib/report/page.inc

lib/report/page.$(OBJEXT): lib/report/page.inc

lib/report/page.inc: $(PAGE)/page.html $(PAGE)/page.css $(PAGE_JS)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cat $(PAGE_JS) >$@.js && \
	sed -e '/@STYLE@/{r $(PAGE)/page.css' -e 'd;}' -e '/@SCRIPT@/{r $@.js' -e 'd;}' \
		$(PAGE)/page.html >$@.html && \
	od -An -v -tu1 $@.html | sed 's/[0-9][0-9]*/&,/g' >$@.tmp && \
	rm $@.js $@.html && mv $@.tmp $@
