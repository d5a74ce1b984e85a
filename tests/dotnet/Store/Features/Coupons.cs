// The pattern backtracks without bound on a long code that almost matches.

using System.Runtime.CompilerServices;
using System.Text.RegularExpressions;

namespace Store.Features;

public static class Coupons
{
    static readonly Regex Shape = new("^([A-Z0-9]+-?)+$");

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static object IsWellFormed(string code) => new { code, valid = Shape.IsMatch(code) };
}
