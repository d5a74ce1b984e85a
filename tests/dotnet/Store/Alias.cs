Store.Program.Main();
