Demo.Program.Main(args);
