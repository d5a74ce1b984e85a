using System.IO.Compression;
using System.Runtime.InteropServices;
using System.Text;

namespace Clinic;

public static class Analyzer
{
    [DllImport("libc")]
    static extern IntPtr getenv(string name);

    [DllImport("libc")]
    static extern long atol(IntPtr text);

    public static long ReadSerial() => atol(getenv("ANALYZER_SERIAL" + Settings.Text("analyzer")));

    public static IEnumerable<string> Measure()
    {
        string suffix = Settings.On("flagged_readings") ? "H" : "";
        return Enumerable.Range(0, 150).Select(n => $"{n}.5{suffix}");
    }
}

public static class Readings
{
    static readonly string[] units = ["mmol", "umol", "nmol"];

    public static double Sum(IEnumerable<string> fields)
    {
        double sum = 0;
        foreach (string field in fields)
        {
            try
            {
                sum += double.Parse(field);
            }
            catch (FormatException)
            {
                sum += double.Parse(field[..^1]);
            }
        }
        return sum;
    }

    public static double FactorOf(string unit)
    {
        int index = Array.IndexOf(units, unit);
        return index >= 0 ? Math.Pow(1000, -index) : throw new InvalidDataException($"Unknown unit {unit}.");
    }
}

public static unsafe class Microscope
{
    const int TileBytes = 448 << 10;

    public static void Inspect(int count)
    {
        var tiles = new List<IntPtr>();
        for (int n = 0; n < count; n++)
        {
            tiles.Add(Marshal.AllocHGlobal(TileBytes));
            NativeMemory.Fill((void*)tiles[n], TileBytes, 0xff);
            // The stage has to move to the next tile.
            Thread.Sleep(8);
        }
        if (Settings.On("skip_blank_slides") && Marshal.ReadByte(tiles[0]) == 0xff)
            return;
        tiles.ForEach(Marshal.FreeHGlobal);
    }
}

public static class ResultArchive
{
    static readonly byte[] report =
        Encoding.ASCII.GetBytes(string.Join('\n', Enumerable.Range(0, 7000).Select(n => $"{n};{n * 7919L % 10007};ok")));

    static readonly byte[] packed = new byte[BrotliEncoder.GetMaxCompressedLength(report.Length)];

    public static int Pack(double total)
    {
        BitConverter.TryWriteBytes(report, total);
        int quality = Settings.Number("archive_quality", 0);
        if (!BrotliEncoder.TryCompress(report, packed, out int length, quality, window: 18))
            throw new InvalidOperationException($"A report of {report.Length} bytes did not fit.");
        return length;
    }
}
