using System.Collections;
using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Etlx;

namespace Reader;

static class Events
{
    /// <summary>
    /// A line per event that passes --provider and --event. With --stacks each has a stack_id, and
    /// the first event of a file with that id also has the stack.
    /// </summary>
    [Verb("events")]
    static void Run(string path, Options options)
    {
        Func<TraceEvent, bool> wanted = Traces.Filter(options);
        if (options.ContainsKey("stacks"))
        {
            PrintWithStacks(path, wanted);
            return;
        }
        Traces.Scan(path, e =>
        {
            if (wanted(e))
            {
                Program.Print(Describe(e));
            }
        });
    }

    static void PrintWithStacks(string path, Func<TraceEvent, bool> wanted)
    {
        using TraceLog log = Traces.Open(path);
        var printed = new HashSet<CallStackIndex>();
        foreach (TraceEvent e in log.Events.Where(wanted))
        {
            Dictionary<string, object?> line = Describe(e);
            line["stack_id"] = (int)e.CallStackIndex();
            if (printed.Add(e.CallStackIndex()))
            {
                line["stack"] = Traces.Frames(e.CallStack()).Select(
                    frame => frame.Method?.FullMethodName ?? $"0x{frame.Address:x}");
            }
            Program.Print(line);
        }
    }

    static Dictionary<string, object?> Describe(TraceEvent e)
    {
        var fields = new Dictionary<string, object?>();
        for (int i = 0; i < e.PayloadNames.Length; i++)
        {
            fields[e.PayloadNames[i]] = Plain(Field(e, i));
        }
        var line = new Dictionary<string, object?>
        {
            ["time"] = (e.TimeStamp.ToUniversalTime() - DateTime.UnixEpoch).Ticks * TimeSpan.NanosecondsPerTick,
            ["pid"] = e.ProcessID,
            ["tid"] = e.ThreadID,
            ["provider"] = e.ProviderName,
            ["event"] = e.EventName,
            ["id"] = (int)e.ID,
            ["version"] = e.Version,
            // The runtime wraps the fields of EventSource.Write in a structure with no name.
            ["fields"] = fields.Count == 1 && fields.GetValueOrDefault("") is IDictionary inner ? inner : fields,
        };
        AddActivity(line, "activity", e.ActivityID, e.ProcessID);
        AddActivity(line, "related", e.RelatedActivityID, e.ProcessID);
        return line;
    }

    // Some runtimes leave out a string that is null, and TraceEvent then reads past the payload.
    static object? Field(TraceEvent e, int index)
    {
        try
        {
            return e.PayloadValue(index);
        }
        catch (Exception exception)
        {
            return exception;
        }
    }

    static void AddActivity(Dictionary<string, object?> line, string key, Guid id, int pid)
    {
        if (id == Guid.Empty)
        {
            return;
        }
        line[key] = id;
        // An id spells a path, such as /#PID/1/2/, only if its checksum matches the process id.
        if (StartStopActivityComputer.IsActivityPath(id, pid))
        {
            line[key + "_path"] = StartStopActivityComputer.ActivityPathString(id);
        }
    }

    static object? Plain(object? value) => value switch
    {
        null or string => value,
        Exception exception => new { error = exception.Message },
        Enum member => Convert.ChangeType(member, member.GetTypeCode()),
        DateTime time => time.ToUniversalTime(),
        IDictionary<string, object> members => members.ToDictionary(member => member.Key, member => Plain(member.Value)),
        IEnumerable items => items.Cast<object>().Select(Plain).ToList(),
        _ => value,
    };
}
