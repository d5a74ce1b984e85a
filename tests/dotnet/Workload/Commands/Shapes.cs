using System;
using System.Diagnostics.Tracing;

namespace Workload;

/// <summary>Self-describing events. Those sent with Write get their ids in order of first use.</summary>
[EventSource(Name = "Test-Shapes")]
sealed class Shapes() : EventSource(EventSourceSettings.EtwSelfDescribingEventFormat)
{
    public static readonly Shapes Log = new();

    static readonly EventSourceOptions Options = new() { Level = EventLevel.Informational };

    /// <summary>Writes the named events, in the order given.</summary>
    [Command("shapes")]
    static object? Run(string names = "Login,Basket,Scalars,Nested,Arrays,Lists")
    {
        foreach (string name in names.Split(','))
        {
            if (!Emit(name))
            {
                return new { error = "there is no event " + name };
            }
        }
        return null;
    }

    /// <summary>Unlike Arrays, this one describes its array fields, from .NET 5 on.</summary>
    [Event(1)]
    public void Lists(int[] numbers, string label) => WriteEvent(1, numbers, label);

    static bool Emit(string name)
    {
        switch (name)
        {
            case "Login":
                Log.Write(name, Options, new { user = "ada", attempts = 3 });
                return true;
            case "Basket":
                Log.Write(name, Options, new { total = 12.5, items = 7L, currency = "EUR" });
                return true;
            case "Scalars":
                Log.Write(name, Options, new Scalars());
                return true;
            case "Nested":
                Log.Write(name, Options, new { order = new { id = 17, customer = new { name = "grace" } }, last = 1 });
                return true;
            case "Arrays":
                Log.Write(name, Options, new { numbers = new[] { 1, 2, 3 }, bytes = new byte[] { 0xCA, 0xFE }, last = 1 });
                return true;
            case "Lists":
                Log.Lists([1, 2, 3], "three");
                return true;
            default:
                return false;
        }
    }

    [EventData]
    sealed class Scalars
    {
        public sbyte Int8 => -8;
        public byte UInt8 => 200;
        public short Int16 => -1600;
        public ushort UInt16 => 60000;
        public int Int32 => -320000;
        public uint UInt32 => 4000000000;
        public long Int64 => -6400000000000;
        public ulong UInt64 => 18000000000000000000;
        public float Single => 1.5f;
        public double Double => -2.25;
        public char Char => '\u00e9';
        public string Text => "na\u00efve \U0001F600";
        public Guid Guid => new("01234567-89ab-cdef-0123-456789abcdef");
        public DateTime Time => new(2020, 2, 29, 3, 12, 0, DateTimeKind.Utc);

        // The runtime declares the next two with sizes other than it writes; Last shows the damage.
        public bool Flag => true;
        public decimal Decimal => 19.75m;
        public int Last => 42;
    }
}
