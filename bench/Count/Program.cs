// The least that a program can do with TraceEvent: count the events in some files, decoding no
// payload and no stack. Prints the count, and the CPU time without the runtime's own start.

using System.Diagnostics;
using Microsoft.Diagnostics.Tracing;

TimeSpan before = Process.GetCurrentProcess().TotalProcessorTime;
long events = 0;
foreach (string path in args)
{
    using var source = new EventPipeEventSource(path);
    source.AllEvents += _ => events++;
    source.Process();
}
TimeSpan spent = Process.GetCurrentProcess().TotalProcessorTime - before;
Console.WriteLine($"{{\"events\": {events}, \"cpu\": {spent.TotalSeconds}}}");
