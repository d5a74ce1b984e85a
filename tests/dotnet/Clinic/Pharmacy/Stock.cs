namespace Clinic;

public class Formulary : BackgroundService
{
    static readonly Dictionary<int, int> prices = new();

    public static event Action? PricesChanged;

    public static int PriceOf(int drug)
    {
        lock (prices)
            return prices.TryGetValue(drug, out int price) ? price : 100 + drug % 7;
    }

    protected override Task ExecuteAsync(CancellationToken stopping) => Task.Factory.StartNew(() =>
    {
        while (!stopping.WaitHandle.WaitOne(250))
            ImportPrices(Settings.Number("price_pages", 0));
    }, TaskCreationOptions.LongRunning);

    static void ImportPrices(int pages)
    {
        if (pages == 0)
            return;
        lock (prices)
        {
            for (int page = 0; page < pages; page++)
            {
                prices[page] = Random.Shared.Next(100, 900);
                // The import is in no hurry, and leaves the processor to requests.
                Thread.Sleep(10);
            }
        }
        PricesChanged?.Invoke();
    }
}

public record DoseLine(int Drug, DateTime Due, decimal Amount, decimal Price);

public class PrescriptionDraft(int drug)
{
    readonly List<DoseLine> doses =
        Enumerable.Range(0, 4380).Select(n => new DoseLine(drug, DateTime.UnixEpoch.AddHours(2 * n), 1, 1)).ToList();

    public int Total => doses.Count * Formulary.PriceOf(drug);

    public void Reprice() => doses[0] = doses[0] with { Price = Formulary.PriceOf(drug) };
}

public static class StockLedger
{
    static int onHand = 100_000;

    public static int Withdraw(int packs)
    {
        int left = Interlocked.Add(ref onHand, -packs);
        if (left < 0)
            Environment.FailFast($"The register of controlled drugs shows {left} packs.");
        return left;
    }
}
