// The rounds run in OpenSSL, and nothing limits them.

using System.Runtime.CompilerServices;
using System.Security.Cryptography;

namespace Store.Features;

public static class Accounts
{
    static readonly byte[] Salt = new byte[16];

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static string HashPassword(string password, int rounds) =>
        Convert.ToHexString(Rfc2898DeriveBytes.Pbkdf2(password, Salt, rounds, HashAlgorithmName.SHA256, 32));
}
