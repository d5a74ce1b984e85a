// A program without reflection, which therefore builds in every way, NativeAOT included.
// For each line of input it throws an exception on a thread of the pool, and answers.
using System;
using System.Threading.Tasks;

Console.WriteLine("{}");
while (Console.ReadLine() is string line)
{
    Task.Run(() =>
    {
        try
        {
            throw new InvalidOperationException(line);
        }
        catch (InvalidOperationException)
        {
        }
    }).Wait();
    Console.WriteLine("{}");
}
