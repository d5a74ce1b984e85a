// The OpenTelemetry SDK, which follows the caller's decision to sample and otherwise takes the ratio
// 0.25. /spans lists what it has exported.

using System.Collections.Concurrent;
using System.Diagnostics;
using OpenTelemetry;
using OpenTelemetry.Trace;

namespace Store;

public sealed class Telemetry : BaseExporter<Activity>
{
    static readonly ConcurrentQueue<object> Spans = new();

    public static void Add(IServiceCollection services) =>
        services.AddOpenTelemetry().WithTracing(tracing => tracing
            .SetSampler(new ParentBasedSampler(new TraceIdRatioBasedSampler(0.25)))
            .AddAspNetCoreInstrumentation(options => options.Filter = context => context.Request.Path != "/spans")
            .AddHttpClientInstrumentation()
            .AddSource("Npgsql")
            .AddProcessor(new SimpleActivityExportProcessor(new Telemetry())));

    public static void Map(WebApplication app) => app.MapGet("/spans", () => Spans);

    public override ExportResult Export(in Batch<Activity> batch)
    {
        foreach (Activity span in batch)
        {
            Spans.Enqueue(new
            {
                trace = span.TraceId.ToString(),
                name = span.DisplayName,
                kind = span.Kind.ToString(),
                flags = (int)span.ActivityTraceFlags,
                tags = span.TagObjects.Select(tag => tag.Key).Order().ToArray(),
            });
        }
        return ExportResult.Success;
    }
}
