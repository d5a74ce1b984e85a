EXTRA_DIST += \
	bench/page.py \
	bench/request_cost.py \
	bench/shedding.py \
	bench/stuck_threads.py \
	bench/fleet_summaries.py \
	bench/fleet_traces.py

EXTRA_DIST += \
	bench/Basket/Basket.csproj \
	bench/Basket/Program.cs \
	bench/Count/Count.csproj \
	bench/Count/Program.cs \
	bench/Telemetry/StartupHook.cs \
	bench/Telemetry/Telemetry.csproj \
	bench/run \
	bench/suite/__init__.py \
	bench/suite/__main__.py \
	bench/suite/application.py \
	bench/suite/commands.py \
	bench/suite/explaining.py \
	bench/suite/growth.py \
	bench/suite/harm.py \
	bench/suite/heap.py \
	bench/suite/inputs.py \
	bench/suite/meter.py \
	bench/suite/pacer.py \
	bench/suite/peers.py \
	bench/suite/reading.py \
	bench/suite/recording.py \
	bench/suite/sampling.py \
	bench/suite/storing.py \
	bench/suite/table.py \
	bench/suite/twins.py
