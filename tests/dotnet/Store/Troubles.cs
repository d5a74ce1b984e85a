// The endpoints that need nothing but this process.

namespace Store;

public static class Troubles
{
    static readonly object Ledger = new();
    static readonly SemaphoreSlim Releases = new(0);
    static int hanging;

    public static void Map(WebApplication app)
    {
        app.MapGet("/health", () => new { hanging });
        app.MapGet("/slow", (int ms) => Task.Delay(ms));
        app.MapGet("/hang", async () =>
        {
            Interlocked.Increment(ref hanging);
            await Releases.WaitAsync();
            Interlocked.Decrement(ref hanging);
        });
        app.MapGet("/release", () => Releases.Release());
        app.Map("/handled", branch => Fail(branch.UseExceptionHandler(
            new ExceptionHandlerOptions { ExceptionHandler = context => context.Response.WriteAsync("Sorry.") })));
        app.Map("/explained", branch => Fail(branch.UseDeveloperExceptionPage()));
        app.MapGet("/throw", async () =>
        {
            await Task.Yield();
            throw new InvalidOperationException("The basket is empty.");
        });
        app.MapGet("/error", () => Results.StatusCode(500));
        app.MapGet("/lock", WaitForLedger);
    }

    // Another thread holds the lock until the request has waited that long, so one request is enough.
    static void WaitForLedger(int ms)
    {
        using var taken = new ManualResetEventSlim();
        Thread waiter = Thread.CurrentThread;
        bool asking = false;
        var holder = new Thread(() =>
        {
            lock (Ledger)
            {
                taken.Set();
                SpinWait.SpinUntil(() => Volatile.Read(ref asking) && waiter.ThreadState.HasFlag(ThreadState.WaitSleepJoin));
                Thread.Sleep(ms);
            }
        });
        holder.Start();
        taken.Wait();
        Volatile.Write(ref asking, true);
        lock (Ledger)
        {
        }
        holder.Join();
    }

    // Throws at once for /now, after an await for /later, and otherwise catches its own exception.
    static void Fail(IApplicationBuilder branch) => branch.Run(context =>
    {
        static async Task Later()
        {
            await Task.Delay(1);
            throw new InvalidOperationException("The till is closed.");
        }

        try
        {
            return context.Request.Path == "/later" ? Later() : throw new InvalidOperationException("No till.");
        }
        catch (InvalidOperationException) when (context.Request.Path != "/now")
        {
            return Task.CompletedTask;
        }
    });
}
