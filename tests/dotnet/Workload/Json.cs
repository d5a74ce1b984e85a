using System;
using System.Collections;
using System.Globalization;
using System.Linq;

namespace Workload;

/// <summary>Formats answers. System.Text.Json is kept for new-code, as a library not yet run.</summary>
static class Json
{
    public static string Format(object? value) => value switch
    {
        null => "null",
        bool flag => flag ? "true" : "false",
        string text => $"\"{string.Concat(text.Select(Escape))}\"",
        IFormattable number => number.ToString(null, CultureInfo.InvariantCulture),
        IEnumerable items => $"[{string.Join(",", items.Cast<object>().Select(Format))}]",
        _ => "{" + string.Join(",", value.GetType().GetProperties().Select(
            property => $"{Format(property.Name)}:{Format(property.GetValue(value))}")) + "}",
    };

    static string Escape(char c) => c is < ' ' or > '~' or '"' or '\\' ? $"\\u{(int)c:x4}" : c.ToString();
}
