using System.Collections.Concurrent;

namespace Clinic;

public class Insurance(HttpClient client)
{
    public async Task<bool> IsCoveredAsync(int patient) => await client.GetStringAsync($"cover/{patient}") == "true";

    public bool IsCovered(int patient)
    {
        if (patient <= 0)
            throw new ArgumentOutOfRangeException(nameof(patient), $"There is no patient {patient}.");
        return IsCoveredAsync(patient).GetAwaiter().GetResult();
    }
}

public static class LabelPrinter
{
    static readonly SemaphoreSlim tray = new(1);

    public static async Task<bool> PrintAsync(int copies)
    {
        await tray.WaitAsync();
        if (copies == 0)
            return false;
        await Task.Delay(10 * copies);
        tray.Release();
        return true;
    }
}

public static class Wards
{
    class Ward
    {
        public int Occupied;
    }

    static readonly Ward[] wards = [new(), new(), new()];

    public static void Transfer(int from, int to)
    {
        lock (wards[from])
        {
            wards[from].Occupied--;
            // The door display needs a moment between two updates.
            Thread.Sleep(25);
            lock (wards[to])
                wards[to].Occupied++;
        }
    }
}

public static class Rota
{
    readonly record struct Shift(int Nurse, int Begins, int Ends);

    public static int CountClashes(int count)
    {
        var random = new Random(count);
        var shifts = new Shift[count];
        for (int i = 0; i < count; i++)
        {
            int begins = random.Next(8760);
            shifts[i] = new Shift(random.Next(40), begins, begins + 8);
        }
        int clashes = 0;
        foreach (var one in shifts)
        {
            foreach (var other in shifts)
            {
                if (one.Begins < other.Ends && other.Begins < one.Ends && one.Nurse == other.Nurse)
                    clashes++;
            }
        }
        return (clashes - count) / 2;
    }
}

public static class Referrals
{
    static readonly ConcurrentDictionary<int, int> referredFrom = new();

    public static void Record(int id, int from) => referredFrom[id] = from;

    public static int Depth(int id) => referredFrom.TryGetValue(id, out int from) ? 1 + Depth(from) : 0;
}
