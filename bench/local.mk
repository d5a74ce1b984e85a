EXTRA_DIST += \
	bench/fleet_summaries.py \
	bench/fleet_traces.py
