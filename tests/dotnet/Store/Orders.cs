// The endpoints that use a database. tests/e2e/support/servers/postgres.py has the schema.

using System.ComponentModel.DataAnnotations.Schema;
using System.Data;
using Microsoft.Data.SqlClient;
using Microsoft.EntityFrameworkCore;
using Npgsql;

namespace Store;

[Table("orders")]
public sealed class Order
{
    [Column("id")] public int Id { get; set; }
    [Column("customer")] public string Customer { get; set; } = "";
}

[Table("items")]
public sealed class Item
{
    [Column("id")] public int Id { get; set; }
    [Column("order_id")] public int OrderId { get; set; }
    [Column("product")] public string Product { get; set; } = "";
}

public sealed class StoreContext : DbContext
{
    public DbSet<Order> Orders => Set<Order>();
    public DbSet<Item> Items => Set<Item>();

    protected override void OnConfiguring(DbContextOptionsBuilder options) =>
        options.UseNpgsql(Program.Setting("POSTGRES"));
}

public static class Orders
{
    public static void Map(WebApplication app)
    {
        app.MapGet("/orders/{id:int}", async (int id) =>
            new { id, customer = await Query("SELECT customer FROM orders WHERE id = $1", id) });
        app.MapPost("/orders", async () =>
            new { id = await Query("INSERT INTO orders (customer) VALUES ('new@example.org') RETURNING id") });
        app.MapGet("/orders", ListOneByOne);

        // The address is a literal of the statement, as careless code has it.
        app.MapGet("/customers/{email}", async (string email) => new
        {
            orders = await Query($"SELECT count(*) FROM orders WHERE customer = '{email.Replace("'", "''")}'"),
        });
        app.MapGet("/report", async (int ms) => new { done = await Query($"SELECT true FROM pg_sleep({ms} / 1000.0)") });
        app.MapGet("/bad-query", () => Query("SELECT total FROM no_such_table"));
        app.MapGet("/invoices/{id:int}", ReadInvoice);
    }

    public static async Task<object?> Query(string sql, params object[] values)
    {
        await using var connection = new NpgsqlConnection(Program.Setting("POSTGRES"));
        await connection.OpenAsync();
        await using var command = new NpgsqlCommand(sql, connection);
        foreach (object value in values)
        {
            command.Parameters.Add(new NpgsqlParameter { Value = value });
        }
        return await command.ExecuteScalarAsync();
    }

    // One query for the orders, and then one for the items of each.
    static async Task<List<object>> ListOneByOne(int count)
    {
        await using var context = new StoreContext();
        var list = new List<object>();
        foreach (Order order in await context.Orders.OrderBy(each => each.Id).Take(count).ToListAsync())
        {
            list.Add(new { order, items = await context.Items.Where(item => item.OrderId == order.Id).ToListAsync() });
        }
        return list;
    }

    static async Task<object> ReadInvoice(int id, string? procedure)
    {
        await using var connection = new SqlConnection(Program.Setting("SQL_SERVER"));
        await connection.OpenAsync();
        await using var command = new SqlCommand(
            procedure ?? $"UPDATE [invoices] SET [reader] = N'ann@example.org' WHERE [id] = {id}", connection);
        command.CommandType = procedure == null ? CommandType.Text : CommandType.StoredProcedure;
        return new { total = await command.ExecuteScalarAsync() };
    }
}
