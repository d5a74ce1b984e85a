Clinic.Program.Main();
