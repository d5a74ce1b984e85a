Service.Program.Main(args);
