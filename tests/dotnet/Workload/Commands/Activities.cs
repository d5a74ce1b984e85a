using System.Threading;
using System.Threading.Tasks;

namespace Workload;

static class Activities
{
    /// <summary>
    /// Requests that each hold one query, which stops on another thread. They get activity ids only
    /// if the session has System.Threading.Tasks.TplEventSource with keyword 0x80.
    /// </summary>
    [Command("activities")]
    static void Run(int count = 1, int ms = 0, string url = "/orders/")
    {
        for (int i = 0; i < count; i++)
        {
            Request(url + i, ms).Wait();
        }
    }

    static async Task Request(string url, int ms)
    {
        Events.Log.RequestStart(url);
        Events.Log.QueryStart("select");
        await Task.Yield();
        Thread.Sleep(ms);
        Events.Log.QueryStop(1);
        Events.Log.RequestStop(200);
    }
}
