using Npgsql;

namespace Clinic;

public record Patient(int Id, string Name, string? Allergies = null);

public class PatientRepository(NpgsqlDataSource database)
{
    public static void CreateTables(NpgsqlDataSource database, int patients)
    {
        using var command = database.CreateCommand($"""
            CREATE UNLOGGED TABLE patients AS
                SELECT n AS id, md5(n::text) AS family_name FROM generate_series(1, {patients}) n;
            CREATE UNLOGGED TABLE allergies AS
                SELECT n AS patient, 'pollen' AS substance FROM generate_series(1, 2000, 3) n;
            CREATE UNLOGGED TABLE samples (id serial PRIMARY KEY, unit text NOT NULL);
            CREATE INDEX ON patients (id);
            CREATE INDEX ON patients (family_name);
            CREATE INDEX ON allergies (patient);
            ANALYZE patients, allergies
            """);
        command.ExecuteNonQuery();
    }

    public Task<List<Patient>> FindAsync(int id) =>
        QueryAsync("SELECT id, family_name FROM patients WHERE id = $1", id);

    public Task<List<Patient>> SearchAsync(string text) => Settings.On("search_anywhere")
        ? QueryAsync("SELECT id, family_name FROM patients WHERE family_name ILIKE $1 ORDER BY 2", $"%{text}%")
        : QueryAsync("SELECT id, family_name FROM patients WHERE family_name >= $1 ORDER BY 2 LIMIT 20", text);

    public Task<List<Patient>> DueTodayAsync() =>
        QueryAsync("SELECT id, family_name FROM patients WHERE id <= $1", 140);

    public async Task<string?> AllergiesAsync(int patient)
    {
        await using var command = database.CreateCommand("SELECT substance FROM allergies WHERE patient = $1");
        command.Parameters.AddWithValue(patient);
        return await command.ExecuteScalarAsync() as string;
    }

    public async Task SubmitSampleAsync(string unit)
    {
        await using var command = database.CreateCommand("INSERT INTO samples (unit) VALUES ($1)");
        command.Parameters.AddWithValue(unit);
        await command.ExecuteNonQueryAsync();
    }

    async Task<List<Patient>> QueryAsync(string sql, object argument)
    {
        await using var command = database.CreateCommand(sql);
        command.Parameters.AddWithValue(argument);
        await using var reader = await command.ExecuteReaderAsync();
        var patients = new List<Patient>();
        while (await reader.ReadAsync())
            patients.Add(new Patient(reader.GetInt32(0), reader.GetString(1)));
        return patients;
    }
}
