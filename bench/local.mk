EXTRA_DIST += \
	bench/page.py \
	bench/request_cost.py \
	bench/shedding.py \
	bench/stuck_threads.py \
	bench/fleet_summaries.py \
	bench/fleet_traces.py

EXTRA_DIST += \
	bench/Count/Count.csproj \
	bench/Count/Program.cs \
	bench/run \
	bench/suite/__init__.py \
	bench/suite/__main__.py \
	bench/suite/application.py \
	bench/suite/growth.py \
	bench/suite/harm.py \
	bench/suite/heap.py \
	bench/suite/inputs.py \
	bench/suite/meter.py \
	bench/suite/peers.py \
	bench/suite/reading.py \
	bench/suite/recording.py \
	bench/suite/sampling.py \
	bench/suite/storing.py \
	bench/suite/table.py
