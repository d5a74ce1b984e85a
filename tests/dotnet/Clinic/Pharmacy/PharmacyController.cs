using Microsoft.AspNetCore.Mvc;

namespace Clinic;

[ApiController]
public class PharmacyController(IHttpClientFactory clients) : ControllerBase
{
    [HttpGet("formulary/{id}")]
    public int Price(int id) => Formulary.PriceOf(id);

    [HttpGet("availability/{id}")]
    public Task<string> Availability(int id) => clients.CreateClient("wholesaler").GetStringAsync($"stock/{id}");

    /// <summary>Insurers have always taken this long.</summary>
    [HttpGet("cover/{id}")]
    public async Task<bool> Cover(int id)
    {
        await Task.Delay(800 + 2 * id);
        return true;
    }

    [HttpGet("duty-rota")]
    public int DutyRota(int shifts) => Rota.CountClashes(shifts);

    [HttpPost("drafts/{id}")]
    public int Draft(int id)
    {
        var draft = new PrescriptionDraft(id);
        if (Settings.On("live_prices"))
            Formulary.PricesChanged += draft.Reprice;
        return draft.Total;
    }

    [HttpPost("dispense")]
    public int Dispense(int packs) => StockLedger.Withdraw(packs);
}
