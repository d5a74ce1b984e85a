// A price that is no number costs an exception for each row, and nobody hears of it.

using System.Globalization;

namespace Store.Features;

public static class Imports
{
    public static decimal Total(int rows, string price) => Enumerable.Repeat(price, rows).Sum(ParsePrice);

    static decimal ParsePrice(string text)
    {
        try
        {
            return decimal.Parse(text, CultureInfo.InvariantCulture);
        }
        catch (FormatException)
        {
            return 0;
        }
    }
}
