using Microsoft.AspNetCore.Mvc;

namespace Clinic;

[ApiController]
public class PatientsController(PatientRepository patients) : ControllerBase
{
    [HttpGet("patients/{id}")]
    public Task<List<Patient>> Get(int id) => patients.FindAsync(id);

    [HttpGet("patients")]
    public Task<List<Patient>> Search(string name) => patients.SearchAsync(name);

    [HttpGet("agenda")]
    public async Task<List<Patient>> Agenda()
    {
        var due = await patients.DueTodayAsync();
        if (Settings.On("allergy_badges"))
        {
            for (int i = 0; i < due.Count; i++)
                due[i] = due[i] with { Allergies = await patients.AllergiesAsync(due[i].Id) };
        }
        return due;
    }

    [HttpPost("samples")]
    public Task Submit(string unit = "mmol") => patients.SubmitSampleAsync(unit);

    [HttpGet("referrals/{id}/origin")]
    public int Origin(int id) => Referrals.Depth(id);

    [HttpPost("referrals/{id}")]
    public void Refer(int id, int from) => Referrals.Record(id, from);
}

[ApiController]
public class DeskController(IHttpClientFactory clients) : ControllerBase
{
    [HttpGet("prescriptions/{id}")]
    public Task<string> Prescription(int id) => clients.CreateClient("pharmacy").GetStringAsync($"formulary/{id}");

    [HttpGet("refills/{id}")]
    public Task<string> Refill(int id) => clients.CreateClient("pharmacy").GetStringAsync($"availability/{id}");

    [HttpPost("check-ins/{id}")]
    public async Task<bool> CheckIn(int id)
    {
        var insurance = new Insurance(clients.CreateClient("pharmacy"));
        return Settings.On("validate_cover") ? insurance.IsCovered(id) : await insurance.IsCoveredAsync(id);
    }

    [HttpPost("confirmations/{id}")]
    public async Task Confirm(int id)
    {
        using var response = await clients.CreateClient("sms").GetAsync($"send/{id}");
        response.EnsureSuccessStatusCode();
    }

    [HttpPost("labels/{id}")]
    public Task<bool> Label(int id, int copies = 1) => LabelPrinter.PrintAsync(copies);

    [HttpPost("transfers")]
    public void Transfer(int from, int to) => Wards.Transfer(from, to);

    [HttpGet("rota/clashes")]
    public int Clashes(int shifts) => Rota.CountClashes(shifts);

    /// <summary>The screen in the waiting room asks again as soon as this has timed out.</summary>
    [HttpGet("waiting-room/next")]
    public async Task<IActionResult> Next()
    {
        await Task.Delay(TimeSpan.FromSeconds(20));
        return NoContent();
    }
}

[ApiController]
public class DocumentsController : ControllerBase
{
    [HttpGet("letters/{id}")]
    public int Letter(int id) => Letters.Merge(id, Settings.Number("letter_fields", 4)).Length;

    [HttpGet("scans/{id}/preview")]
    public int Preview(int id, int side = 128) => Scans.Preview(id, side);

    [HttpGet("consent-form")]
    public int Consent() => ConsentForms.Load(Settings.Text("consent_form")).Length;

    [HttpGet("leaflets")]
    public int Leaflet() => Leaflets.Get(Random.Shared.Next(500)).Length;

    [HttpGet("birthdays")]
    public IActionResult Birthday(string date)
    {
        try
        {
            return Ok(DateOnly.Parse(date).DayOfYear);
        }
        catch (FormatException)
        {
            return BadRequest();
        }
    }
}
