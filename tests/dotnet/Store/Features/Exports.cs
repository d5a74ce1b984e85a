// Each row copies the whole text so far.

namespace Store.Features;

public static class Exports
{
    public static string BuildCsv(int rows)
    {
        string csv = "id,product,price\n";
        for (int row = 0; row < rows; row++)
        {
            csv += $"{row},part {row},{row % 90}.95\n";
        }
        return csv;
    }
}
