return Workload.Program.Main(args);
