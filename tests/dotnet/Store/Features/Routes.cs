// The features that scripts/incidents uses. Each is harmless until a request brings the input that
// its author did not think of, and no name says what goes wrong then. Short methods are
// marked NoInlining, since they stand for longer ones that would have a frame of their own.

namespace Store.Features;

public static class Routes
{
    public static void Map(WebApplication app)
    {
        app.MapGet("/products/{id:int}", (int id) => Catalog.Describe(id));
        app.MapPost("/catalog/load", (int products) => Catalog.Load(products));
        app.MapPost("/catalog/refresh", (bool trim) => Catalog.Refresh(trim));
        app.MapPost("/catalog/reindex", (int ms) => Catalog.Reindex(ms));
        app.MapGet("/recommendations/{id:int}", (int id, int among) => Recommendations.RankSimilar(id, among));
        app.MapGet("/coupons", (string code) => Coupons.IsWellFormed(code));
        app.MapPost("/sessions", (int rounds) => Accounts.HashPassword("correct horse", rounds));
        app.MapGet("/exports", (int rows) => Exports.BuildCsv(rows).Length);
        app.MapGet("/thumbnails/{id:int}", (int id, int side) => Thumbnails.Render(id, side));
        app.MapPost("/baskets/{id:int}", (int id, int pages, bool guest) => Baskets.Remember(id, pages, guest));
        app.MapPost("/labels", (int kb, bool preview) => Labels.Print(kb, preview));
        app.MapGet("/shipping/{id:int}", async (int id, int ms, bool legacy) =>
            legacy ? Shipping.QuoteRate(id, ms) : await Shipping.QuoteRateAsync(id, ms));
        app.MapPost("/transfers", (int from, int to, bool review) => Wallets.Transfer(from, to, review));
        app.MapPost("/reservations/{id:int}", (int id) => Inventory.Reserve(id));
        app.MapPost("/inventory", (int shelves) => Inventory.Recount(shelves));
        app.MapGet("/receipts/{id:int}", (int id) => Receipts.LoadTemplate().Length + id);
        app.MapPost("/payments/{id:int}", (int id, string method) => Payments.Confirm(id, method));
        app.MapPost("/imports", (int rows, string price) => Imports.Total(rows, price));
        app.MapPost("/newsletters", (string to) => Newsletters.Deliver(to));
        app.MapPost("/refunds", (int cents) => Refunds.Book(cents));
        app.MapGet("/categories/{id:int}", (int id) => Categories.Depth(id));
        app.MapGet("/barcodes", (long slot) => Barcodes.Stamp(slot));
        app.MapGet("/suggestions/{id:int}", (int id, int among) => Warehouse.Suggest(id, among));
        app.MapPost("/purchases/{id:int}", (int id) => Warehouse.Purchase(id));
    }
}
